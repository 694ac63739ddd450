//! List what agents did to the world, and who allowed it.
