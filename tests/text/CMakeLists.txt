if(RINGLET_TEXT)
  ringlet_test(text SOURCES *_test.cpp LINK ringlet_language)
  # For the comparison with transformers, in tests/parity.
  ringlet_program(gpt2_logits SOURCES write_logits.cpp LINK ringlet_language)
  target_compile_options(gpt2_logits PRIVATE -O0)
endif()
