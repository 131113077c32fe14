/* The stand-in libfabric has the real interface, and these bugs to choose from. */
#pragma once

/* Each strikes in the first transfer after a completion has released a cached registration. */
enum standin_fabric_bug {
	FABRIC_CORRECT,
	FABRIC_RELEASES_AGAIN,
	FABRIC_COPIES_AGAIN,
	FABRIC_UNPINS_AGAIN,
	FABRIC_UNPINS_GARBAGE,
	FABRIC_UNMAPS_NULL,
};

void standin_fabric_choose_bug(enum standin_fabric_bug bug);
