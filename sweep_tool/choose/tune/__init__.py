"""`tune`: finding the best value of a key at each point, by walking towards it."""
