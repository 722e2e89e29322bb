bench_program(sqlite_rows PkgConfig::sqlite)
