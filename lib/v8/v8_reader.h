/* The reader of Node.js. v8_protocol.h has its questions and answers. */
#pragma once

#include "lib/runtimes/runtime_reader.h"

/* Past this, an answer takes no more objects. The collector asks for the others again. */
#define V8_ANSWER_BYTES (2 << 20)

RuntimeReader v8_answer;
