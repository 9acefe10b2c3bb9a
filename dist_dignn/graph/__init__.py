"""Graphs: the Arrow store that training reads, and the sources that become one."""
