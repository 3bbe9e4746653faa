"""What ops of several groups share."""
