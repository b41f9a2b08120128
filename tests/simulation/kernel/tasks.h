/* The lives of processes and threads. Each change writes its records, and shows in /proc. */
#pragma once

#include "tests/simulation/kernel/line.h"
#include "tests/simulation/kernel/rings.h"

extern const Command task_commands[];

void tasks_boot(void);
void tasks_publish(void);
Running tasks_running(const char *tid); /* 0 is the idle task */
