"""From labelled photos to batches: crops and features on disk, splits by person, and augmentation."""
