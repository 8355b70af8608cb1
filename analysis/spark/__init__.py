"""`predict`, `analyze` and `train` on Apache Spark. Its tasks call the code of the local engine."""
