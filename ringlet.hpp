// All that a training program needs.
#pragma once

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/print.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/core/version.hpp>
#include <ringlet/data/loader.hpp>
#include <ringlet/data/mnist.hpp>
#include <ringlet/layers/exported/exported_model.hpp>
#include <ringlet/layers/layers.hpp>
#include <ringlet/layers/sequence_layers.hpp>
#include <ringlet/train/data_parallel.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/optimizers.hpp>
#include <ringlet/train/trainer.hpp>
#include <ringlet/train/weights.hpp>
