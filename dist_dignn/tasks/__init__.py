"""What is predicted: for nodes, graphs, links or edges (a ``Task``); and classes or numbers (its ``Objective``)."""
