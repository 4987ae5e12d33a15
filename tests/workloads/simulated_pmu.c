/*
 * A library to preload, which stands in for sysfs and for Intel's driver. tests/harness/pmus.py
 * writes the folder that SIMULATED_PMU names: `devices` as in sysfs, and `model` with these lines:
 *
 *   pmu TYPE CPUS COUNTERS HELD   a mask of CPUs, its general counters, and those that others pin
 *   event TYPE CONFIG RATE        it happens so many times in a microsecond
 *   store BRANCHES                there is a branch trace store, beside which a counter counts this
 *   burst RECORDS ADDRESS         the branch trace store writes this when its event is enabled
 *
 * Each event is really a dummy, so the kernel still keeps its times, its group and its target.
 * Groups do not compete with each other, and only the branch trace store gives samples.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define SYSFS "/sys/bus/event_source/"
#define MOST_FDS 4096
#define MOST_LINES 128
#define MOST_MEMBERS 32
#define SLOTS 0x400
#define BRANCHES 0xc4

struct line {
	char kind[8];
	uint64_t words[4];
};

struct descriptor {
	const struct line *pmu; /* NULL unless it is a simulated event */
	struct perf_event_attr attr;
	uint64_t config, rate, lost;
	int pid, cpu, ring, n_members, members[MOST_MEMBERS];
	struct perf_event_mmap_page *page; /* of a ring */
	size_t mapped_bytes;
};

static struct line model[MOST_LINES];
static struct descriptor descriptors[MOST_FDS];

static __attribute__((constructor)) void read_model(void)
{
	char path[4096], text[256];
	struct line *line = model;

	snprintf(path, sizeof(path), "%s/model", getenv("SIMULATED_PMU"));
	FILE *file = fopen(path, "re");

	for (; file && line < model + MOST_LINES - 1 && fgets(text, sizeof(text), file); line++) {
		char *at = text + strcspn(text, " ");

		snprintf(line->kind, sizeof(line->kind), "%.*s", (int)(at - text), text);
		for (int i = 0; i < 4; i++)
			line->words[i] = strtoull(at, &at, 0);
	}
	if (file)
		fclose(file);
}

static const struct line *find(const char *kind, uint64_t type, const uint64_t *config)
{
	for (const struct line *line = model; *line->kind; line++)
		if (!strcmp(line->kind, kind) && line->words[0] == type &&
		    (!config || line->words[1] == *config))
			return line;
	return NULL;
}

static const struct line *find_store(void)
{
	const struct line *line = model;

	while (*line->kind && strcmp(line->kind, "store") != 0)
		line++;
	return *line->kind ? line : NULL;
}

static struct descriptor *simulated(long fd)
{
	return fd >= 0 && fd < MOST_FDS && descriptors[fd].pmu ? &descriptors[fd] : NULL;
}

static const char *redirect(const char *path)
{
	static __thread char moved[4096];

	if (strncmp(path, SYSFS, strlen(SYSFS)) != 0)
		return path;
	snprintf(moved, sizeof(moved), "%s/%s", getenv("SIMULATED_PMU"), path + strlen(SYSFS));
	return moved;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
int open(const char *path, int flags, ...)
{
	va_list arguments;

	va_start(arguments, flags);
	mode_t mode = va_arg(arguments, mode_t);
	va_end(arguments);
	return REAL(open)(redirect(path), flags, mode);
}

FILE *fopen(const char *path, const char *mode)
{
	return REAL(fopen)(redirect(path), mode);
}

DIR *opendir(const char *path)
{
	return REAL(opendir)(redirect(path));
}

static bool is_metric(const struct descriptor *event)
{
	return (event->config & ~0x700) == 0x8000;
}

static bool goes_to_store(const struct descriptor *event, uint64_t period)
{
	return event->config == BRANCHES && period == 1 && !event->attr.freq;
}

static bool uses_store(const struct descriptor *event)
{
	return goes_to_store(event, event->attr.sample_period);
}

static unsigned counters_of(const struct descriptor *event)
{
	return event && !is_metric(event) && event->config != SLOTS && !uses_store(event);
}

static unsigned counters_of_group(const struct descriptor *leader)
{
	unsigned counters = 0;

	for (int i = 0; leader && i < leader->n_members; i++)
		counters += counters_of(simulated(leader->members[i]));
	return counters;
}

/* The errno with which the driver refuses it, or 0. It takes no account of counters that are held.
 */
static int refusal(const struct descriptor *event, const struct descriptor *leader)
{
	const struct perf_event_attr *attr = &event->attr;

	if (uses_store(event) && (!attr->exclude_kernel || attr->precise_ip || !find_store()))
		return EOPNOTSUPP;
	if (is_metric(event) && (attr->sample_period || !leader || leader->config != SLOTS ||
				 leader->attr.sample_period))
		return EINVAL;
	for (int i = 0; leader && i < leader->n_members; i++) {
		const struct descriptor *member = simulated(leader->members[i]);

		if (member && (member->pmu != event->pmu ||
			       (!counters_of(event) && member->config == event->config)))
			return EINVAL;
	}
	return counters_of_group(leader) + counters_of(event) > event->pmu->words[2] ? EINVAL : 0;
}

/* Fills in a simulated event, and makes `attr` a dummy's. Returns 0 or an errno. */
static int simulate(struct descriptor *event, struct perf_event_attr *attr, int cpu, int leader_fd)
{
	static const uint64_t generic[] = { 0x3c, 0xc0, 0x4f2e, 0x412e, BRANCHES, 0xc5 };
	uint64_t type = attr->type, id = (uint32_t)attr->config;

	event->config = attr->config;
	if (type == PERF_TYPE_HARDWARE && id < sizeof(generic) / sizeof(*generic)) {
		type = attr->config >> 32 ?: PERF_TYPE_RAW;
		event->config = generic[id];
	}

	const struct line *known = find("event", type, &event->config);

	event->pmu = find("pmu", type, NULL);
	if (!known || (cpu >= 0 && !(event->pmu->words[1] >> (cpu < 63 ? cpu : 63) & 1)))
		return ENOENT;
	event->rate = known->words[2];
	attr->type = PERF_TYPE_SOFTWARE;
	attr->config = PERF_COUNT_SW_DUMMY;
	return refusal(event, simulated(leader_fd));
}

long syscall(long number, ...)
{
	va_list arguments;

	va_start(arguments, number);
	const void *first = va_arg(arguments, void *);
	long rest[5];

	for (int i = 0; i < 5; i++)
		rest[i] = va_arg(arguments, long);
	va_end(arguments);
	if (number != SYS_perf_event_open)
		return REAL(syscall)(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);

	struct perf_event_attr attr = *(const struct perf_event_attr *)first;
	struct descriptor event = { .attr = attr, .pid = (int)rest[0], .cpu = (int)rest[1] };
	bool is_real = attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT ||
		       attr.type == PERF_TYPE_BREAKPOINT;
	int cause = is_real ? 0 : simulate(&event, &attr, (int)rest[1], (int)rest[2]);

	if (cause) {
		errno = cause;
		return -1;
	}

	long fd = REAL(syscall)(number, &attr, rest[0], rest[1], rest[2], rest[3]);

	if (fd < 0 || fd >= MOST_FDS)
		return fd;
	descriptors[fd] = event;

	struct descriptor *leader = &descriptors[(int)rest[2] < 0 ? fd : (int)rest[2]];

	leader->members[leader->n_members++] = (int)fd;
	return fd;
}

int close(int fd)
{
	if (simulated(fd))
		descriptors[fd].pmu = NULL;
	return REAL(close)(fd);
}

ssize_t read(int fd, void *buffer, size_t size)
{
	const struct descriptor *event = simulated(fd);
	ssize_t length = REAL(read)(fd, buffer, size);
	uint64_t *words = buffer;

	if (!event || length <= 0)
		return length;

	bool fits = counters_of_group(event) + event->pmu->words[3] <= event->pmu->words[2];
	bool has_lost = event->attr.read_format & PERF_FORMAT_LOST;

	if (!fits && event->attr.pinned)
		return 0;
	if (!(event->attr.read_format & PERF_FORMAT_TOTAL_TIME_RUNNING)) {
		/* The task is taken to stay on CPU 0. */
		words[0] = event->cpu == 0 && find_store() ? find_store()->words[0] : 0;
	} else if (event->attr.read_format & PERF_FORMAT_GROUP) {
		words[2] *= fits;
		for (int i = 0; i < event->n_members; i++)
			if (simulated(event->members[i]))
				words[3 + i * (1 + has_lost)] =
					descriptors[event->members[i]].rate * (words[2] / 1000);
	} else {
		words[2] *= fits;
		words[0] = uses_store(event) ? 0 : event->rate * (words[2] / 1000);
		if (has_lost)
			words[3] = event->lost;
	}
	return length;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *map = REAL(mmap)(address, size, protection, flags, fd, offset);

	if (fd >= 0 && fd < MOST_FDS) {
		descriptors[fd].page = map;
		descriptors[fd].mapped_bytes = size;
	}
	return map;
}

/* As the driver does: all of it or none, and in the kernel's mode. */
static void write_burst(struct descriptor *event, uint64_t n_records, uint64_t address)
{
	const struct descriptor *ring = &descriptors[event->ring];
	uint64_t fields = event->attr.sample_type, pid = event->pid;
	size_t n_words = 1 + __builtin_popcountll(fields) + event->attr.sample_stack_user / 8;
	size_t room = ring->mapped_bytes - getpagesize() - ring->page->data_head;
	struct timespec now;

	if (n_records * n_words * 8 >= room) {
		event->lost++;
		return;
	}
	clock_gettime(CLOCK_MONOTONIC, &now);
	for (uint64_t i = 0; i < n_records; i++) {
		uint64_t *words =
			(uint64_t *)((char *)ring->page + getpagesize() + ring->page->data_head);
		struct perf_event_header header = { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL,
						    n_words * 8 };

		memcpy(words, &header, sizeof(header));
		words[1] = address;
		words[2] = pid << 32 | pid;
		words[3] = now.tv_sec * 1000000000 + now.tv_nsec;
		words[4] = 1; /* the period */
		ring->page->data_head += header.size;
	}
}

/* Only the kernel can write to a real ring, so ordinary memory takes its place. */
static void replace_ring(struct descriptor *event, int ring_fd)
{
	struct descriptor *ring = &descriptors[ring_fd];

	event->ring = ring_fd;
	ring->page = REAL(mmap)(ring->page, ring->mapped_bytes, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

int ioctl(int fd, unsigned long request, ...)
{
	struct descriptor *event = simulated(fd);
	va_list arguments;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);

	if (event && request == PERF_EVENT_IOC_PERIOD &&
	    goes_to_store(event, *(const uint64_t *)argument)) {
		errno = EINVAL;
		return -1;
	}
	if (event && uses_store(event) && request == PERF_EVENT_IOC_SET_OUTPUT) {
		replace_ring(event, (int)(intptr_t)argument);
		return 0;
	}
	if (event && event->ring && request == PERF_EVENT_IOC_ENABLE && event->cpu == 0) {
		for (const struct line *line = model; *line->kind; line++)
			if (!strcmp(line->kind, "burst"))
				write_burst(event, line->words[0], line->words[1]);
	}
	return REAL(ioctl)(fd, request, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
