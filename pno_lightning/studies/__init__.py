"""Many runs in, tables and plots out."""
