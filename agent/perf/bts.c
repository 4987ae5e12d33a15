#include "agent/perf/bts.h"

#include <errno.h>
#include <stdint.h>
#include <sys/ioctl.h>

#define EVENT_AND_MASK 0xffff
#define INTEL_BRANCHES 0x00c4

bool bts_is_asked_for(const struct perf_event_attr *attr)
{
	if (attr->freq || attr->sample_period != 1)
		return false;
	if (attr->type == PERF_TYPE_HARDWARE)
		return (uint32_t)attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
	return (attr->type == PERF_TYPE_RAW || attr->type >= PERF_TYPE_MAX) &&
	       (attr->config & EVENT_AND_MASK) == INTEL_BRANCHES;
}

/* The driver refuses to set the period that would take an event to the store, even if it has it. */
bool bts_has_event(const struct perf_event_attr *attr, int fd)
{
	uint64_t period = 1;

	return bts_is_asked_for(attr) && ioctl(fd, PERF_EVENT_IOC_PERIOD, &period) < 0 &&
	       errno == EINVAL;
}

bool bts_claims(const struct perf_event_attr *attr)
{
	struct perf_event_attr trial = descriptor_dummy();

	if (!bts_is_asked_for(attr))
		return false;
	trial.type = attr->type;
	trial.config = attr->config;
	trial.exclude_host = attr->exclude_host;
	trial.sample_period = 2;

	int fd = descriptor_open(&trial, (struct place){ .pid = 0, .cpu = -1 }, -1);
	bool claimed = fd >= 0 && bts_has_event(attr, fd);

	descriptor_close(&fd);
	return claimed;
}
