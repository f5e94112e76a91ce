// One copy of a data set on each host, however many ranks it has.
#pragma once

#include <functional>
#include <string>

#include <ringlet/data/dataset.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Collective. Of a host's ranks that give the same `request`, the first calls `read` with the threads of all,
// and the others map its images. Where images are streamed from their files, each rank calls `read`.
// `request` must hold whatever may differ between the ranks' `read`, such as the path.
DataSplits read_once_a_host(World& world, const std::string& request,
                            const std::function<DataSplits(int threads)>& read);

}  // namespace ringlet
