"""From labelled photos to batches: cached crops, splits by person, and augmentation."""
