"""Values as bytes: encoding, signing and the envelope."""
