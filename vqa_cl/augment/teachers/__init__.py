"""What gives new pairs their answers."""
