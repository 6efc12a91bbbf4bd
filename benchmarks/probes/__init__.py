"""The measurements. Each runs in a trial's own process, and returns figures by name."""
