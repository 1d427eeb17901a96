"""The parts of `braze.paddle`."""
