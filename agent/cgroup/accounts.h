/*
 * The kernel's accounts of each cgroup. Its files give totals that include a cgroup's descendants.
 * These give what is a cgroup's own, so that the figures of any cgroups can be added. One thread.
 */
#pragma once

#include "agent/cgroup/tree.h"

enum account {
	ACCOUNT_CPU,
	ACCOUNT_THROTTLED,
	ACCOUNT_CPU_PRESSURE,
	ACCOUNT_IO_PRESSURE,
	ACCOUNT_MEMORY_PRESSURE,
	ACCOUNT_MEMORY, /* a level, in bytes. The others are nanoseconds */
	ACCOUNTS
};

/* The account that an event's name stands for. */
enum account account_of_event(const char *name);
const char *account_event(enum account account);

typedef struct Accounts Accounts;

/* Makes the first reading. `mounts` is NULL for this host's, and else as for cgroup_tree_new(). */
Accounts *accounts_new(const char *const *mounts, const char *top);
void accounts_free(Accounts *accounts);

/* Reads them again. False if cgroupfs does not answer; nothing is lost by that. */
bool accounts_read(Accounts *accounts);
const CgroupTree *accounts_tree(const Accounts *accounts);

/* Whether the kernel keeps that account for the cgroup. */
bool account_is_known(const struct cgroup *cgroup, enum account account);
/* Takes that part, up to 1, of what has been read and not yet taken. For a level, gives it. */
uint64_t account_take(struct cgroup *cgroup, enum account account, double part);
/* One of the cgroup's own processes, or 0. */
uint32_t accounts_first_process(const Accounts *accounts, const struct cgroup *cgroup);

/* Reads one account of one cgroup as the kernel has it: a total, with the descendants' part. */
typedef struct AccountMeter AccountMeter;

AccountMeter *account_meter_new(const char *path, enum account account);
void account_meter_free(AccountMeter *meter);
/* False if the cgroup has gone, or has no such account. */
bool account_meter_read(AccountMeter *meter, uint64_t *value);
