"""What the tests share: a warehouse, the engines that judge it, and a runner for the binary."""
