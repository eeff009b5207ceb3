"""What every published method is made of: features, a target, a head, a loss, a decoder and a composition."""
