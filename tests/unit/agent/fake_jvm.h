/* A small JVM's memory, written by hand: one compiled method that has inlined another. */
#pragma once

#include "agent/runtimes/hotspot/step.h"
#include "tests/unit/agent/fake_process.h"

/* The call in the compiled method returns here. Its frame has 32 bytes. */
#define FAKE_JVM_RETURN (FAKE_PROCESS_BASE + 0x240)

/* Writes the memory afresh. */
void fake_jvm_reset(void);
/* NULL if the memory has been changed too much. */
struct jvm *fake_jvm_open(void);
/* Runs every reader over the memory. Returns how many methods got a name. */
unsigned fake_jvm_exercise(void);
