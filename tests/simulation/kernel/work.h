/* The passing of time, and what CPUs do meanwhile: events count, and overflow into samples. */
#pragma once

#include "tests/simulation/kernel/line.h"

extern const Command work_commands[];

void work_boot(void);
void work_publish(void);
/* Lets time pass with no CPU busy. */
void work_rest(uint64_t ns);
