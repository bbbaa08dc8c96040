# The programs that work with no optional library.
set(programs train_gpt generate evaluate prepare gradcheck compare_ffn inspect bench)
