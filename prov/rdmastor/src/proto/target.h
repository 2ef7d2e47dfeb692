/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What our processor does as the target of an access: it carries out atomics,
 * says where a key leads, and counts reads and writes.
 */
#ifndef RS_PROTO_TARGET_H
#define RS_PROTO_TARGET_H

#include "proto/channel.h"

int rs_target_on_atomic(struct rs_channel *channel,
			const struct rs_wire_atomic *wire, size_t size);
int rs_target_on_query(struct rs_channel *channel,
		       const struct rs_wire_id *wire);
int rs_target_on_notify(struct rs_channel *channel,
			const struct rs_wire_notify *wire, size_t size);

#endif
