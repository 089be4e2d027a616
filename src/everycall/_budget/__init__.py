"""Caps on spending. `account` has the rules, and `limiter` applies them to each request before it leaves."""
