// Rank 0's side of the rendezvous.
#pragma once

#include <ringlet/comm/control/rendezvous.hpp>

namespace ringlet::comm {

// Listens until every other rank has proved the key and has its link in `star`, then tells them to start.
void receive_ranks(const Meeting& meeting, Star& star);

}  // namespace ringlet::comm
