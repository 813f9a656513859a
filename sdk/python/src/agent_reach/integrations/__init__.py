"""Adapters that make an agent framework's loop durable. Each needs the extra of its name, and is imported by itself."""
