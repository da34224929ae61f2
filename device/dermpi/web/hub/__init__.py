"""What a hub serves: devices, specialists, programs and patients, each from an app of its own."""
