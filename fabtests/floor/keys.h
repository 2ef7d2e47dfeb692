/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What keeps a large transfer safe: a type 1 window that is bound for it alone,
 * on a side queue pair, and the probe that a registration cache makes before it
 * trusts a pin. Transfers are numbered, and pass each step in order.
 */
#ifndef FT_FLOOR_KEYS_H
#define FT_FLOOR_KEYS_H

#include <stdbool.h>

#include "floor/port.h"

#define FLOOR_KEYS 64

struct floor_keys {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mw *windows[FLOOR_KEYS];
	/* Transfers that have reached each step. */
	uint32_t binding;
	uint32_t bound;
	uint32_t revoking;
	uint32_t revoked;
};

void floor_keys_open(struct floor_keys *keys, const struct floor_port *port);

static inline void floor_keys_restart(struct floor_keys *keys)
{
	keys->binding = keys->bound = keys->revoking = keys->revoked = 0;
}

static inline bool floor_keys_available(const struct floor_keys *keys)
{
	return keys->binding - keys->revoked < FLOOR_KEYS;
}

static inline uint32_t floor_key(const struct floor_keys *keys,
				 uint32_t transfer)
{
	return keys->windows[transfer % FLOOR_KEYS]->rkey;
}

void floor_keys_bind_next(struct floor_keys *keys, struct ibv_mr *mr,
			  const void *buffer, size_t size);
void floor_keys_revoke_next(struct floor_keys *keys, struct ibv_mr *mr);
/* Returns whether anything completed. */
bool floor_keys_poll(struct floor_keys *keys);

/* Returns a userfaultfd that would report an unmapping. */
int floor_monitor_open(void);
void floor_monitor_probe(int monitor);

#endif
