"""The report's page, its verdict and its charts."""
