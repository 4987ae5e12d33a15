/* A small JVM's memory, written by hand: one compiled method that has inlined another. */
#pragma once

#include "agent/files/memory.h"
#include "agent/runtimes/hotspot/step.h"

#define FAKE_JVM_BASE 0x100000
/* The call in the compiled method returns here. Its frame has 32 bytes. */
#define FAKE_JVM_RETURN (FAKE_JVM_BASE + 0x240)
#define FAKE_JVM_BYTES 0x1000

extern uint8_t fake_jvm_memory[FAKE_JVM_BYTES];

/* Writes the memory afresh. */
void fake_jvm_reset(void);
/* A test that names these gets them in place of the real ones. */
bool __wrap_memory_read_ranges(pid_t tid, struct memory_range *ranges, size_t n_ranges);
bool __wrap_memory_read(pid_t tid, uint64_t address, void *buffer, size_t size);
/* NULL if the memory has been changed too much. */
struct jvm *fake_jvm_open(void);
/* Runs every reader over the memory. Returns how many methods got a name. */
unsigned fake_jvm_exercise(void);
