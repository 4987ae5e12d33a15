/*
 * Pages of other processes' memory that were read a moment ago. Each read is a job for another
 * process, and objects that refer to each other tend to be neighbours. One thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Pages Pages;

/* For g_free(). */
Pages *pages_new(void);
/*
 * As memory_read(), but a copy of a page will do if it was made after `since_ns`. If it fails,
 * the buffer has what came before the first page that could not be read, and then zeros.
 */
bool pages_read(Pages *pages, pid_t pid, int64_t since_ns, uint64_t address, void *buffer,
		size_t size);
