"""The ways to solve any formulation."""
