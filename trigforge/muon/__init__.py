"""Muon networks on strip detectors: a simulation, classical baselines and the catalogue's designs."""
