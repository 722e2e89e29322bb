bench_program(wordcount Threads::Threads)
bench_program(zipf Threads::Threads)
