# Tiny Shakespeare: Andrej Karpathy's compilation of Shakespeare's plays, from karpathy/char-rnn. 1,115,394 bytes.
#
#   cmake [-DURL=mirror] [-DFOLDER=cache] -P data/shakespeare.cmake

if(NOT URL)
  set(URL https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/support/download.cmake)
gradus_download(${URL} shakespeare/input.txt 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed)
