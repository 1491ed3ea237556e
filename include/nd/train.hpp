#pragma once

// Training. Link the target nd::train.

// IWYU pragma: begin_exports
#include <nd/train/classification.hpp>
#include <nd/train/loss_scaler.hpp>
#include <nd/train/optimizer.hpp>
#include <nd/train/pixels.hpp>
#include <nd/train/prefetcher.hpp>
#include <nd/train/ranks.hpp>
#include <nd/train/sampler.hpp>
#include <nd/train/schedule.hpp>
#include <nd/train/settings.hpp>
#include <nd/train/state.hpp>
#include <nd/train/task.hpp>
#include <nd/train/trainer.hpp>
// IWYU pragma: end_exports
