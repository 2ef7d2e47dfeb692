/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What our processor does as the target of an access: it carries out atomics,
 * says where a key leads, and counts reads and writes.
 */
#ifndef RS_PROTO_TARGET_H
#define RS_PROTO_TARGET_H

#include "proto/peer.h"

int rs_target_on_atomic(struct rs_proto_peer *peer,
			const struct rs_record *record);
int rs_target_on_query(struct rs_proto_peer *peer,
		       const struct rs_record *record);
int rs_target_on_notify(struct rs_proto_peer *peer,
			const struct rs_record *record);

#endif
