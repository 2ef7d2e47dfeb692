/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A process's path code with no endpoint above it, on the simulated subnet. */
#ifndef RS_PATHS_ASKER_H
#define RS_PATHS_ASKER_H

#include "base/os.h"
#include "bed/bed.h"
#include "path/resolver.h"
#include "paths/folder.h"
#include "sim/sim.h"
#include "sim/subnet.h"

#define LIFETIME (60000 * RS_MSEC)

struct asker {
	struct rs_sa_port port;
	struct rs_path_cache cache;
	struct rs_sa sa;
	struct rs_demand demand;
	struct rs_stats stats;
	struct rs_resolver resolver;
	/* By host. */
	struct rs_path_request requests[SIM_HOSTS + 1];
	size_t waiting;
};

/* Runs @body with an asker, which it closes afterwards. */
void asker_run(void (*body)(struct asker *asker));

#define ASKER_TEST(suite, name, seeds)                          \
	static void suite##_##name##_asks(struct asker *asker); \
	WORLD_TEST(suite, name, seeds)                          \
	{                                                       \
		asker_run(suite##_##name##_asks);               \
	}                                                       \
	static void suite##_##name##_asks(struct asker *asker)

struct asker *asker_open(void);
/* With a cache of its own, and no file. */
struct asker *asker_open_alone(size_t slots);
void asker_close(struct asker *asker);

struct rs_path_key key_to(unsigned int host);
/* As the administrator would give it now. */
struct rs_path_entry entry_to(unsigned int host);
bool is_cached(const struct asker *asker, unsigned int host);

/* Each of these is about hosts 1 to @count. */
void asker_ask(struct asker *asker, unsigned int count);
/* Waits for them, and checks every record. */
void asker_await(struct asker *asker, unsigned int count);
void asker_resolve(struct asker *asker, unsigned int count);

/* Runs it once, and lets time pass until it wants to run again. */
void asker_step(struct asker *asker);

#endif
