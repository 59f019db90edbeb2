"""What sounds and sensors share: long arrays of samples, windows of them, and streams."""
