/* Takes the BPF program's messages out of its buffer, and finds each sample's walk. One thread. */
#pragma once

#include "agent/bpf/walkers.h"

typedef struct Inbox Inbox;

/* Borrows `options`. NULL, with errno, if the buffer cannot be mapped. */
Inbox *inbox_new(int buffer_fd, const struct walkers_options *options);
void inbox_free(Inbox *inbox);

/* These are walkers_find() and walkers_pass_time(). */
const struct walk_message *inbox_find(Inbox *inbox, uint32_t tid, uint64_t time_ns);
void inbox_pass_time(Inbox *inbox, uint64_t time_ns);
