/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * node-scale: what many ranks on one node cost each other. Every rank is a
 * process with one endpoint. They exchange messages and RMA, all to all, and
 * each notes how much its memory has grown since before it opened the fabric.
 * Its own buffers are resident by then, so the growth is the provider's.
 *
 * Then all sleep but rank 0. It times an empty poll of that endpoint, in turns
 * with one of a second endpoint that has a single neighbour.
 */
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/fabric.h"
#include "node/words.h"

#define MAX_RANKS 1024
#define RMA_SIZE (32 * FT_KIB)
#define OUT_BYTES FT_MIB
/* Receives that a rank has posted at once: 255 of 32 KiB, or 8 of 1 MiB. */
#define IN_BYTES (8 * FT_MIB)
#define POLL_SAMPLES 101
#define POLLS_PER_SAMPLE 10000

enum {
	PEAK_RSS,
	PEAK_PSS,
	HEAP,
	RINGS,
	CODE,
	GAUGES
};

static const struct gauge {
	const char *key, *path, *label;
} gauges[] = {
	[PEAK_RSS] = { "rss", "/proc/self/status", "VmHWM:" },
	[PEAK_PSS] = { "pss", "/proc/self/smaps_rollup", "Pss:" },
	[HEAP] = { "heap", "/proc/self/status", "RssAnon:" },
	[RINGS] = { "rings", "/proc/self/status", "RssShmem:" },
	[CODE] = { "code", "/proc/self/status", "RssFile:" },
};

static struct shared {
	atomic_size_t arrivals;
	pthread_barrier_t asleep;
	size_t judged_kib;
	struct {
		struct ft_name name;
		uint64_t address, key;
		ssize_t growth[GAUGES]; /* KiB */
	} of[MAX_RANKS];
} * shared;

static size_t ranks = 256, hubs = MAX_RANKS, limit = 8 * FT_MIB, timeout = 600;
static size_t rank, pending;
static struct ft_endpoint endpoint;
static struct fi_context2 contexts[2 * MAX_RANKS];
static char *out, *in;

/* The kernel keeps no peak of PSS, so what RSS has lost counts in full. */
static void read_gauges(ssize_t kib[GAUGES])
{
	ssize_t rss;

	for (size_t i = 0; i < GAUGES; i++) {
		size_t value = 0;

		ft_scan_lines(gauges[i].path, gauges[i].label, &value);
		kib[i] = (ssize_t)value;
	}
	rss = kib[HEAP] + kib[RINGS] + kib[CODE];
	/* The high-water mark lags by some pages for each processor. */
	kib[PEAK_RSS] = MAX(kib[PEAK_RSS], rss);
	kib[PEAK_PSS] += kib[PEAK_RSS] - rss;
}

static void note_growth(const ssize_t before[GAUGES])
{
	ssize_t *growth = shared->of[rank].growth, now[GAUGES];

	read_gauges(now);
	for (size_t i = 0; i < GAUGES; i++) {
		now[i] -= before[i];
		growth[i] = i == PEAK_RSS || i == PEAK_PSS ?
				    MAX(growth[i], now[i]) :
				    now[i];
	}
}

static void progress(void)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	size_t count = endpoint.cq ? ft_poll(&endpoint, entries) : 0;

	pending -= count;
	if (!count)
		sched_yield();
}

static void drain(void)
{
	while (pending)
		progress();
}

/* A rank that waits must go on serving the others. */
static void barrier(void)
{
	size_t passed = atomic_fetch_add(&shared->arrivals, 1) / ranks;

	while (shared->arrivals / ranks == passed)
		progress();
}

#define POST(call)                       \
	do {                             \
		while (!FT_POSTED(call)) \
			progress();      \
		pending++;               \
	} while (0)

static size_t ahead(size_t step)
{
	return (rank + step) % ranks;
}

static size_t behind(size_t step)
{
	return (rank + ranks - step) % ranks;
}

static bool talks_to(size_t peer)
{
	return peer != rank && (rank < hubs || peer < hubs);
}

static uint64_t seed_of(size_t author, size_t phase)
{
	return ft_scramble(phase * MAX_RANKS + author);
}

static void verify(size_t slot, size_t size, size_t author, size_t phase)
{
	ft_expect(!talks_to(author) ||
			  words_match((const void *)(in + slot * size),
				      size / sizeof(uint64_t),
				      seed_of(author, phase)),
		  "rank %zu has wrong data from rank %zu", rank, author);
}

static void exchange(size_t size, size_t phase, bool posts_first)
{
	size_t window = ft_fit(ranks, size, IN_BYTES);

	for (size_t first = 1; first < ranks; first += window) {
		size_t count = MIN(window, ranks - first);

		for (size_t i = 0; i < count; i++)
			if (talks_to(behind(first + i)))
				POST(fi_trecv(endpoint.ep, in + i * size, size,
					      NULL, behind(first + i), phase, 0,
					      &contexts[i]));
		if (posts_first)
			barrier();
		for (size_t i = 0; i < count; i++)
			if (talks_to(ahead(first + i)))
				POST(fi_tsend(endpoint.ep, out, size, NULL,
					      ahead(first + i), phase,
					      &contexts[MAX_RANKS + i]));
		drain();
		for (size_t i = 0; i < count; i++)
			verify(i, size, behind(first + i), phase);
	}
}

static void exchange_in_step(size_t size, size_t phase)
{
	exchange(size, phase, true);
}

/* A message that precedes its receive is kept on the heap, as over verbs. */
static void exchange_skewed(size_t size, size_t phase)
{
	exchange(size, phase, false);
}

static void verify_slots(size_t size, size_t phase)
{
	for (size_t peer = 0; peer < ranks; peer++)
		verify(peer, size, peer, phase);
}

/* Each rank has a slot in every other's buffer. */
static void write_all(size_t size, size_t phase)
{
	struct iovec local = { out, size };
	struct fi_rma_iov remote = { .len = size };
	struct fi_msg_rma write = { &local, .iov_count = 1, .rma_iov = &remote,
				    .rma_iov_count = 1 };

	for (size_t step = 1; step < ranks; step++) {
		size_t peer = ahead(step);

		if (!talks_to(peer))
			continue;
		remote.addr = shared->of[peer].address + OUT_BYTES +
			      rank * size;
		remote.key = shared->of[peer].key;
		write.addr = peer;
		write.context = &contexts[peer];
		POST(fi_writemsg(endpoint.ep, &write,
				 FI_COMPLETION | FI_DELIVERY_COMPLETE));
	}
	drain();
	barrier();
	verify_slots(size, phase);
}

static void read_all(size_t size, size_t phase)
{
	for (size_t step = 1; step < ranks; step++) {
		size_t peer = ahead(step);

		if (talks_to(peer))
			POST(fi_read(endpoint.ep, in + peer * size, size, NULL,
				     peer, shared->of[peer].address,
				     shared->of[peer].key, &contexts[peer]));
	}
	drain();
	verify_slots(size, phase);
}

static const struct phase {
	const char *name, *summary;
	void (*run)(size_t size, size_t phase);
	size_t size;
	bool is_exempt; /* from the limit; it must come last */
} phase_table[] = {
	{ "8", "8 B messages", exchange_in_step, .size = 8 },
	{ "32k", "32 KiB messages", exchange_in_step, .size = 32 * FT_KIB },
	{ "1m", "1 MiB messages", exchange_in_step, .size = FT_MIB },
	{ "write", "32 KiB writes", write_all, .size = RMA_SIZE },
	{ "read", "32 KiB reads", read_all, .size = RMA_SIZE },
	{ "skewed", "32 KiB messages, some unexpected", exchange_skewed,
	  32 * FT_KIB, true },
};

static struct ft_choices phases = FT_CHOICES("case", phase_table);

static const struct ft_option options[] = {
	FT_FABRIC_OPTIONS,
	{ "--ranks", "COUNT", "processes (256)",
	  .number = { &ranks, 2, MAX_RANKS } },
	{ "--hubs", "COUNT",
	  "only so many ranks talk to all, and are measured (all)",
	  .number = { &hubs, 1, MAX_RANKS } },
	{ "--case", "NAME", "run only this case; may be repeated",
	  .choices = &phases },
	{ "--limit", "BYTES", "fail if RSS less code grows by more (8m)",
	  .number = { &limit, 1, SIZE_MAX } },
	{ "--timeout", "TIME", "seconds for the whole run (600)",
	  .number = { &timeout, 1, 86400 } },
	{ 0 },
};

static const struct ft_command command = {
	"node-scale [OPTION...]\n\n"
	"Runs messages and RMA between all pairs of many processes, and verifies\n"
	"every byte. Prints the most memory that the provider took in any of them,\n"
	"and the time of a poll beside one idle neighbour and beside all.",
	options,
	.listed = &phases,
};

static ssize_t most_growth(size_t gauge)
{
	ssize_t most = 0;

	for (size_t i = 0; i < MIN(hubs, ranks); i++)
		most = MAX(most, shared->of[i].growth[gauge]);
	return most;
}

static void run_phase(size_t phase, const ssize_t before[GAUGES])
{
	size_t size = phase_table[phase].size;

	fill_words((void *)out, size / sizeof(uint64_t), seed_of(rank, phase));
	barrier();
	phase_table[phase].run(size, phase);
	barrier();
	if (rank < hubs)
		note_growth(before);
	barrier();
	if (rank)
		return;
	printf("{\"provider\": \"%s\", \"case\": \"%s\"",
	       endpoint.info->fabric_attr->prov_name,
	       phase_table[phase].summary);
	for (size_t i = 0; i < GAUGES; i++)
		printf(", \"%s_kib\": %zd", gauges[i].key, most_growth(i));
	printf(", \"exempt\": %d}\n", phase_table[phase].is_exempt);
	if (!phase_table[phase].is_exempt)
		shared->judged_kib =
			(size_t)(most_growth(PEAK_RSS) - most_growth(CODE));
	fflush(stdout);
}

static double time_poll(struct ft_endpoint *polled)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	uint64_t start = ft_now_ns();

	for (size_t i = 0; i < POLLS_PER_SAMPLE; i++)
		ft_expect(!ft_poll(polled, entries),
			  "an idle poll found a completion");
	return (double)(ft_now_ns() - start) / POLLS_PER_SAMPLE;
}

static void compare_polls(struct ft_endpoint *second)
{
	double one[POLL_SAMPLES], all[POLL_SAMPLES];

	/* The others are on their way to sleep. */
	usleep(100000);
	for (size_t i = 0; i < POLL_SAMPLES; i++) {
		one[i] = time_poll(second);
		all[i] = time_poll(&endpoint);
	}
	printf("{\"provider\": \"%s\", \"case\": \"poll\", \"neighbours\": %zu, \"ns_one\": %.1f, \"ns_all\": %.1f}\n",
	       endpoint.info->fabric_attr->prov_name, ranks - 1,
	       ft_median(one, POLL_SAMPLES), ft_median(all, POLL_SAMPLES));
	fflush(stdout);
}

static struct ft_endpoint open_endpoint(void)
{
	return ft_open_rdm(FI_RMA | FI_DIRECTED_RECV, FI_THREAD_DOMAIN);
}

/* Ranks 0 and 1 each open a second endpoint, and connect the two. */
static struct ft_endpoint open_second(void)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	struct ft_endpoint second = { 0 };
	fi_addr_t peer;

	if (rank < 2) {
		second = open_endpoint();
		shared->of[rank].name = ft_getname(&second);
	}
	barrier();
	if (rank >= 2)
		return second;
	peer = ft_av_insert(&second, &shared->of[!rank].name);
	FT_CHECK(fi_trecv(second.ep, in, 8, NULL, peer, 0, 0, &contexts[0]));
	pending = 2;
	while (!FT_POSTED(
		fi_tsend(second.ep, out, 8, NULL, peer, 0, &contexts[1])))
		pending -= ft_poll(&second, entries);
	for (; pending; sched_yield())
		pending -= ft_poll(&second, entries);
	return second;
}

static void be_rank(void)
{
	size_t bytes = OUT_BYTES + MAX(IN_BYTES, ranks * RMA_SIZE);
	struct ft_endpoint second;
	ssize_t before[GAUGES];
	struct fid_mr *mr;

	out = ft_map(NULL, bytes, MAP_PRIVATE | MAP_POPULATE);
	in = out + OUT_BYTES;
	/* A page's share in PSS falls with each process that is forked. */
	barrier();
	read_gauges(before);
	endpoint = open_endpoint();
	mr = ft_mr_reg(&endpoint, out, bytes, FI_REMOTE_READ | FI_REMOTE_WRITE);
	shared->of[rank].name = ft_getname(&endpoint);
	shared->of[rank].address = ft_remote_address(&endpoint, out);
	shared->of[rank].key = fi_mr_key(mr);
	barrier();
	/* In a table, a rank's address is its number. */
	for (size_t peer = 0; peer < ranks; peer++)
		ft_av_insert(&endpoint, &shared->of[peer].name);
	for (size_t phase = 0; phase < phases.count; phase++)
		if (ft_is_chosen(&phases, phase))
			run_phase(phase, before);

	second = open_second();
	pthread_barrier_wait(&shared->asleep);
	if (!rank)
		compare_polls(&second);
	pthread_barrier_wait(&shared->asleep);
	if (second.ep)
		ft_close(&second);
	FT_CLOSE(mr);
	ft_close(&endpoint);
}

static void prepare(void)
{
	pthread_barrierattr_t between_processes;
	struct fi_param *settings;
	struct rlimit files;
	int count;

	shared = ft_map(NULL, sizeof(*shared), MAP_SHARED);
	pthread_barrierattr_init(&between_processes);
	pthread_barrierattr_setpshared(&between_processes,
				       PTHREAD_PROCESS_SHARED);
	FT_ERRNO(pthread_barrier_init(&shared->asleep, &between_processes,
				      (unsigned int)ranks));
	FT_SYS(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	FT_SYS(setrlimit(RLIMIT_NOFILE, &files));
	/* This loads the providers once for all ranks, and opens no device. */
	FT_CHECK(fi_getparams(&settings, &count));
	fi_freeparams(settings);
}

int main(int argc, char **argv)
{
	int status;

	ft_parse_options(&command, argc, argv);
	prepare();
	for (rank = 0; rank < ranks; rank++) {
		if (ft_fork())
			continue;
		be_rank();
		exit(0);
	}
	/* The ranks die with this process. */
	alarm((unsigned int)timeout);
	while (wait(&status) > 0)
		ft_expect(!status, "a rank failed: %s",
			  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) :
						"see above");
	ft_expect(shared->judged_kib * FT_KIB <= limit,
		  "a rank's memory grew by %zu KiB, and the limit is %zu",
		  shared->judged_kib, limit / FT_KIB);
	return 0;
}
