"""A lot of random parts, half of them scrap, scanned by a simulator that shares no code with tomoloom."""
