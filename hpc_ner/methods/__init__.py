"""How a support set becomes predictions: one file a method."""
