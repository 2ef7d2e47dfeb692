/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes the path cache's shared segment: as a file that is found, and while
 * two processes use it. Damage may cost queries and a little time. It must
 * never give a wrong path.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "fuzz/steps.h"
#include "paths/asker.h"

/* Few, so that keys collide and damage finds them. ASan guards the end. */
#define SLOTS 32
/* The words before the tokens. */
#define STATE_WORDS (RS_PATH_HEADER_WORDS - RS_SA_TOKENS)
/* Each token may seem held once, and a flush may seem to be under way. */
#define PATIENCE ((RS_SA_TOKENS * RS_SA_TOKEN_MSEC + 3000) * RS_MSEC)

static struct process {
	struct asker *asker;
	unsigned int hosts;
} processes[2];

static void damage_word(uint64_t *word, uint64_t *how, uint64_t value)
{
	const uint64_t now = rs_now();

	switch (take(how, 6)) {
	case 0:
		*word ^= UINT64_C(1) << value % 64;
		break;
	case 1:
		*word = now + value % (4000 * RS_MSEC) - 2000 * RS_MSEC;
		break;
	case 2:
		/* As a token has its end. */
		*word = (value << 32 ^ *word) >> 32 << 32 |
			(uint32_t)(now / RS_MSEC + value % 1000);
		break;
	default:
		*word = value;
	}
}

static void damage_slot(struct rs_path_segment *segment,
			const struct step *step, uint64_t *how)
{
	uint64_t *slot = segment->slots[step->which % SLOTS];
	const size_t word = step->at % RS_PATH_SLOT_WORDS;

	if (!take(how, 4)) {
		/* A writer that was stopped, whole or halfway. */
		for (size_t i = 0; i <= word; i++)
			slot[i] = segment->slots[step->value % SLOTS][i];
	} else if (word == RS_PATH_SLOT_WORDS - 1) {
		/* libFuzzer would learn the checksum, which damage cannot. */
		slot[word] ^= UINT64_C(1) << step->value % 64;
	} else {
		damage_word(&slot[word], how, step->value);
	}
}

static void await_answers(void)
{
	const uint64_t limit = rs_now() + PATIENCE;

	while (processes[0].asker->waiting || processes[1].asker->waiting) {
		REQUIRE(rs_now() < limit, "the damage holds up a request");
		asker_step(processes[0].asker);
		asker_step(processes[1].asker);
	}
	for (size_t i = 0; i < BED_COUNT(processes); i++)
		asker_await(processes[i].asker, processes[i].hosts);
}

static void ask(struct process *process, unsigned int hosts)
{
	if (process->asker->waiting)
		await_answers();
	asker_await(process->asker, process->hosts);
	process->hosts = hosts;
	asker_ask(process->asker, hosts);
}

static void take_step(const struct step *step)
{
	/* The last is enough for a table. */
	static const unsigned int counts[] = { 1, 3, 12, 36 };
	struct process *process = &processes[step->which % 2];
	struct rs_path_cache *cache = &process->asker->cache;
	uint64_t *header = (void *)cache->segment;
	uint64_t how = step->how;

	switch (step->action % 8) {
	case 0:
		ask(process, TAKE_FROM(&how, counts));
		break;
	case 1:
		asker_step(process->asker);
		break;
	case 2:
		if (take(&how, 2))
			rs_path_cache_check(cache, &process->asker->port);
		else
			sim_advance(step->value % (2 * LIFETIME));
		break;
	case 3:
		damage_word(&header[step->at % RS_PATH_HEADER_WORDS], &how,
			    step->value);
		break;
	case 4:
	case 5:
		damage_word(&header[step->at % STATE_WORDS], &how, step->value);
		break;
	default:
		damage_slot(cache->segment, step, &how);
	}
}

/* Whatever it says, the administrator is neither flooded nor given up on. */
static void check_sa_window(const struct rs_sa_window *sa_window)
{
	const unsigned int window = rs_sa_window_size(sa_window);
	const uint64_t timeout = rs_sa_window_timeout(sa_window);

	REQUIRE(window >= 1 && window <= RS_SA_TOKENS, "%u", window);
	REQUIRE(timeout >= 250 * RS_MSEC && timeout <= 8000 * RS_MSEC);
}

static void damage_in_use(void)
{
	struct asker *first = asker_open_alone(SLOTS);
	struct asker *second = asker_open_alone(SLOTS);

	/* The others are absent, so that a table does not flood the cache. */
	for (unsigned int host = 30; host <= SIM_HOSTS; host++)
		sim_subnet()->lids[host] = 0;
	rs_path_cache_close(&second->cache);
	second->cache = first->cache;
	processes[0] = (struct process){ first, 12 };
	processes[1] = (struct process){ second, 0 };
	asker_resolve(first, processes[0].hosts);
	for (size_t i = 0; i < input.count; i++) {
		take_step(&input.steps[i]);
		check_sa_window(&first->cache.segment->sa_window);
	}
	ask(&processes[1], 12);
	await_answers();

	/* A token that it still holds points into the segment by itself. */
	second->cache.segment = NULL;
	asker_close(second);
	asker_close(first);
}

/* Returns whether the file is still one to use. */
static bool damage_file(const char *name)
{
	const size_t fixed = offsetof(struct rs_path_segment, fingerprint);
	uint64_t before[RS_PATH_HEADER_WORDS], after[RS_PATH_HEADER_WORDS];
	size_t len = sizeof(after);
	int fd = open(name, O_RDWR);
	struct stat file;

	REQUIRE(!fstat(fd, &file) && pread(fd, before, len, 0) == (ssize_t)len);
	memcpy(after, before, len);
	for (size_t i = 0; i < input.count; i++)
		step_damage(&input.steps[i], after, &len, sizeof(after));
	REQUIRE(pwrite(fd, after, len, 0) == (ssize_t)len);
	if (len < sizeof(after))
		REQUIRE(!ftruncate(fd,
				   choose(2) ? (off_t)len : file.st_size - 1));
	close(fd);
	return len == sizeof(after) && !memcmp(before, after, fixed);
}

static void damage_at_rest(void)
{
	struct asker *asker = asker_open();
	const struct rs_sa_port port = asker->port;
	struct rs_path_cache cache;
	char name[PATH_MAX];
	bool is_sound;
	int err;

	asker_resolve(asker, 3);
	asker_close(asker);
	BED_MUST(rs_path_cache_name(name, sizeof(name), folder(), &port));
	is_sound = damage_file(name);
	err = rs_path_cache_share(&cache, folder(), &port, LIFETIME);
	REQUIRE(is_sound ? !err : err == -EBADMSG || err == -EPROTONOSUPPORT,
		"%s", rs_path_cache_strerror(err));
	if (!err) {
		rs_path_cache_close(&cache);
		asker = asker_open();
		asker_resolve(asker, 6);
		asker_close(asker);
	}
	folder_empty();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	input_load(data, size);
	sim_start(input.seed);
	sim_use_infiniband();
	/* Rarely, since the file has 3 MiB. */
	if (choose(16) == 1)
		damage_at_rest();
	else
		damage_in_use();
	sim_stop();
	return 0;
}
