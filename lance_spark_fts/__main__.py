from lance_spark_fts._cli.main import main

main()
