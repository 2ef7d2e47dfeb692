/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/handshake.h"

#include <errno.h>
#include <string.h>

struct rs_hello_wire rs_hello_encode(const struct rs_hello *hello)
{
	return (struct rs_hello_wire){
		.magic = htole32(RS_HELLO_MAGIC),
		.version = RS_WIRE_VERSION,
		.refusal = hello->refusal,
		.port = htole16(hello->port),
		.incarnation = htole64(hello->incarnation),
		.serial = htole64(hello->serial),
		.flush_key = htole32(hello->flush_key),
	};
}

int rs_hello_decode(struct rs_hello *hello, const void *data)
{
	struct rs_hello_wire wire;

	memcpy(&wire, data, sizeof(wire));
	*hello = (struct rs_hello){ 0 };
	if (le32toh(wire.magic) != RS_HELLO_MAGIC)
		return -EPROTO;
	hello->version = wire.version;
	if (wire.version != RS_WIRE_VERSION)
		return -EPROTONOSUPPORT;
	hello->refusal = wire.refusal;
	hello->port = le16toh(wire.port);
	hello->incarnation = le64toh(wire.incarnation);
	hello->serial = le64toh(wire.serial);
	hello->flush_key = le32toh(wire.flush_key);
	return hello->port ? 0 : -EPROTO;
}
