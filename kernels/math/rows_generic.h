// A row's way through the stages, once for every precision and back end. rows.h includes it with:
//   PB_REAL, PB_TYPED(name)  the type, and a name with its suffix
//   PB_WIDTH, PB_EACH        a vector's length, and a loop of i over it
//   PB_FACTS_TYPE, PB_FACT   a row's facts, and one of them for element i
//   PB_PUT                   sets a term of element i, or adds to it
// The elements are replicates of one row in float, and rows in double.

#define PB_VECTOR PB_TYPED(pb_vector)
#define PB_ROWS PB_TYPED(pb_rows)

typedef PB_REAL PB_VECTOR[PB_WIDTH];

// What the treatment's stages leave for every outcome with the same rows.
typedef struct PB_TYPED(pb_exposure) {
  PB_VECTOR weight;   // 0 once trimmed
  PB_VECTOR inverse;  // v, before censoring
  PB_VECTOR target;   // g; unset unless pb_has_target
  PB_VECTOR score;    // the first predictor; set by the caller, if it wants it
} PB_TYPED(pb_exposure);

// What the stages leave on the way.
typedef struct PB_TYPED(pb_workings) {
  PB_VECTOR chances[PB_SCORE_STAGE + 1][PB_MOST_ARMS];  // by shift, so the row's own arm is first
  PB_VECTOR untrimmed;                                  // the weight; only with trimming
  PB_VECTOR seen;                                       // PB_ROW_SEEN; only with censoring
  PB_VECTOR observed;                                   // the chance of that; likewise
  PB_VECTOR own;                                        // the predicted outcome in its own arm
  PB_VECTOR outcome_weight;                             // of the outcome model's fit
} PB_TYPED(pb_workings);

typedef struct PB_ROWS {
  const pb_recipe *recipe;
  int arm;
  int count;  // of the elements, where that can be under PB_WIDTH
  PB_FACTS_TYPE facts;
  // [slot]. Predictors come in. A model's parts leave as residuals, and other shifts as means.
  PB_VECTOR *cells;
  PB_TYPED(pb_exposure) * exposure;  // comes in with `weight`
  PB_TYPED(pb_workings) * workings;
} PB_ROWS;

PB_INLINE PB_REAL PB_TYPED(pb_mean)(pb_family family, PB_REAL predictor) {
  if (family == PB_BINOMIAL) return PB_TYPED(pb_reciprocal)(1 + PB_TYPED(pb_exp)(-predictor));
  return family == PB_COUNTS ? PB_TYPED(pb_exp)(predictor) : predictor;
}

// ---- The treatment. Each link gives the chances, 1 / the first, and the residuals. ----

PB_INLINE void PB_TYPED(pb_logit)(const PB_ROWS *rows, PB_VECTOR *cells, PB_VECTOR *chances) {
  const PB_REAL sign = rows->arm == PB_TREATED ? 1 : -1;
  PB_EACH {
    const PB_REAL odds = PB_TYPED(pb_exp)(-sign * cells[0][i]);
    const PB_REAL own = PB_TYPED(pb_reciprocal)(1 + odds);
    rows->exposure->inverse[i] = 1 + odds;
    chances[0][i] = own;
    chances[1][i] = odds * own;
    cells[0][i] = sign * (odds * own);
  }
}

PB_INLINE void PB_TYPED(pb_probit)(const PB_ROWS *rows, PB_VECTOR *cells, PB_VECTOR *chances) {
  const PB_REAL sign = rows->arm == PB_TREATED ? 1 : -1;
  const PB_REAL far = PB_TYPED(PB_FAR_TAIL);
  PB_EACH {
    const bool is_likely = sign * cells[0][i] > 0;
    PB_REAL size = cells[0][i] > 0 ? cells[0][i] : -cells[0][i];
    size = size < far ? size : far;
    const PB_REAL density = (PB_REAL)0.3989422804014327 * PB_TYPED(pb_exp)(-size * size / 2);
    const PB_REAL tail = density * PB_TYPED(pb_mills)(size);
    const PB_REAL own = is_likely ? 1 - tail : tail;
    const PB_REAL inverse = PB_TYPED(pb_reciprocal)(own);
    rows->exposure->inverse[i] = inverse;
    chances[0][i] = own;
    chances[1][i] = is_likely ? tail : 1 - tail;
    cells[0][i] = sign * density * inverse;
  }
}

// Odds are taken against the row's own arm, so that a small chance keeps its digits.
PB_INLINE void PB_TYPED(pb_multinomial)(const PB_ROWS *rows, PB_VECTOR *cells, PB_VECTOR *chances) {
  const int arm = rows->arm;
  PB_REAL *inverse = rows->exposure->inverse;
  PB_REAL *own = chances[0];
  PB_EACH inverse[i] = 1;
  PB_EACH own[i] = 0;  // for now, the own arm's predictor
  if (arm > 0) PB_EACH own[i] = cells[arm - 1][i];
  for (int shift = 1; shift < rows->recipe->arms; shift++) {
    const int other = pb_shifted_arm(rows->recipe, arm, shift);
    const PB_REAL *predictor = cells[other > 0 ? other - 1 : 0];
    const PB_REAL counts = other > 0;
    PB_EACH {
      chances[shift][i] = PB_TYPED(pb_exp)(counts * predictor[i] - own[i]);
      inverse[i] += chances[shift][i];
    }
  }
  PB_EACH own[i] = PB_TYPED(pb_reciprocal)(inverse[i]);
  if (arm > 0) PB_EACH cells[arm - 1][i] = 1 - own[i];
  for (int shift = 1; shift < rows->recipe->arms; shift++) {
    const int other = pb_shifted_arm(rows->recipe, arm, shift);
    PB_EACH chances[shift][i] *= own[i];
    if (other > 0) PB_EACH cells[other - 1][i] = -chances[shift][i];
  }
}

PB_INLINE void PB_TYPED(pb_choose)(const PB_ROWS *rows, int stage) {
  PB_VECTOR *cells = rows->cells + pb_first_slot(rows->recipe, stage);
  PB_VECTOR *chances = rows->workings->chances[stage];
  if (rows->recipe->arms > 2) {
    PB_TYPED(pb_multinomial)(rows, cells, chances);
  } else if (rows->recipe->link == PB_PROBIT) {
    PB_TYPED(pb_probit)(rows, cells, chances);
  } else {
    PB_TYPED(pb_logit)(rows, cells, chances);
  }
}

// No chance is over 1 - trim unless another is under trim.
PB_INLINE void PB_TYPED(pb_trim)(const PB_ROWS *rows) {
  const PB_REAL least = (PB_REAL)(rows->recipe->trim * (1 - PB_TYPED(PB_ROUNDING)));
  PB_REAL *weight = rows->exposure->weight;
  PB_EACH rows->workings->untrimmed[i] = weight[i];
  PB_TYPED(pb_choose)(rows, PB_TRIM_STAGE);
  for (int shift = 0; shift < rows->recipe->arms; shift++) {
    PB_EACH weight[i] *= rows->workings->chances[PB_TRIM_STAGE][shift][i] >= least ? 1 : 0;
  }
}

PB_INLINE PB_REAL PB_TYPED(pb_clip)(PB_REAL chance, PB_REAL least) {
  chance = chance > least ? chance : least;
  return chance < 1 - least ? chance : 1 - least;
}

// Leaves the tilt h in `target`.
PB_INLINE void PB_TYPED(pb_find_tilt)(const PB_ROWS *rows, PB_REAL clip) {
  const pb_estimand estimand = rows->recipe->estimand;
  PB_REAL *tilt = rows->exposure->target;
  PB_EACH tilt[i] = estimand != PB_ATO;
  for (int shift = 0; shift < rows->recipe->arms; shift++) {
    const PB_REAL *chance = rows->workings->chances[PB_SCORE_STAGE][shift];
    if (estimand == PB_ATO) {
      PB_EACH tilt[i] += PB_TYPED(pb_reciprocal)(PB_TYPED(pb_clip)(chance[i], clip));
    } else if (estimand == PB_ATM || pb_is_focal(rows->recipe, rows->arm, shift)) {
      PB_EACH {
        const PB_REAL clipped = PB_TYPED(pb_clip)(chance[i], clip);
        tilt[i] = clipped < tilt[i] ? clipped : tilt[i];
      }
    }
  }
  if (estimand == PB_ATO) PB_EACH tilt[i] = PB_TYPED(pb_reciprocal)(tilt[i]);
}

PB_INLINE void PB_TYPED(pb_tilt)(const PB_ROWS *rows) {
  const pb_recipe *recipe = rows->recipe;
  const PB_REAL clip = (PB_REAL)recipe->clip;
  const PB_REAL *own = rows->workings->chances[PB_SCORE_STAGE][0];
  PB_REAL *inverse = rows->exposure->inverse;
  PB_REAL *target = rows->exposure->target;
  if (clip > 0) PB_EACH inverse[i] = PB_TYPED(pb_reciprocal)(PB_TYPED(pb_clip)(own[i], clip));
  if (recipe->estimand == PB_ATE) return;
  PB_TYPED(pb_find_tilt)(rows, clip);
  PB_EACH inverse[i] *= target[i];
  const PB_REAL is_target = pb_is_focal(recipe, rows->arm, 0);
  if (!pb_is_tilted(recipe->estimand)) PB_EACH target[i] = is_target;
}

PB_INLINE void PB_TYPED(pb_run_treatment)(const PB_ROWS *rows) {
  if (rows->recipe->link == PB_IDENTITY) {
    // The predictor comes with the instrument taken off it.
    PB_EACH {
      const PB_REAL residual = rows->cells[0][i] = -rows->cells[0][i];
      rows->exposure->inverse[i] = residual;
      rows->exposure->target[i] = residual * residual;
    }
    return;
  }
  if (rows->recipe->trim > 0) PB_TYPED(pb_trim)(rows);
  PB_TYPED(pb_choose)(rows, PB_SCORE_STAGE);
  PB_TYPED(pb_tilt)(rows);
}

// ---- The outcome ----

PB_INLINE void PB_TYPED(pb_censor)(const PB_ROWS *rows) {
  PB_REAL *cell = rows->cells[pb_first_slot(rows->recipe, PB_CENSOR_STAGE)];
  PB_EACH {
    const PB_REAL inverse = 1 + PB_TYPED(pb_exp)(-cell[i]);
    rows->workings->seen[i] = PB_FACT(PB_FACT_OBSERVED) * inverse;
    rows->workings->observed[i] = PB_TYPED(pb_reciprocal)(inverse);
    cell[i] = PB_FACT(PB_FACT_OBSERVED) - rows->workings->observed[i];
  }
}

// The last three arguments are constants, which keeps the loops free of branches.
PB_INLINE void PB_TYPED(pb_terms_as)(const PB_ROWS *rows, PB_REAL *terms, int64_t stride,
                                     pb_family family, bool has_target, bool is_censored) {
  const PB_TYPED(pb_exposure) *exposure = rows->exposure;
  PB_VECTOR *cells = rows->cells + pb_first_slot(rows->recipe, PB_OUTCOME_STAGE);
  PB_EACH {
    const PB_REAL y = PB_FACT(PB_FACT_Y);
    const PB_REAL weight = exposure->weight[i] * PB_FACT(PB_FACT_TIME);
    const PB_REAL observed = is_censored ? weight * PB_FACT(PB_FACT_OBSERVED) : weight;
    const PB_REAL inverse =
        (is_censored ? weight * rows->workings->seen[i] : weight) * exposure->inverse[i];
    const PB_REAL target = has_target ? weight * exposure->target[i] : weight;
    const PB_REAL own = rows->workings->own[i] = PB_TYPED(pb_mean)(family, cells[0][i]);
    PB_PUT(PB_TERM_ONE, observed);
    PB_PUT(PB_TERM_Y, observed * y);
    PB_PUT(PB_TERM_INVERSE, inverse);
    PB_PUT(PB_TERM_INVERSE_Y, inverse * y);
    PB_PUT(PB_TERM_INVERSE_RESIDUAL, inverse * (y - own));
    PB_PUT(PB_TERM_TARGET, target);
    PB_PUT(PB_TERM_PREDICTION, target * own);
    rows->workings->outcome_weight[i] = observed;
    cells[0][i] = y - own;
  }
  if (rows->recipe->is_weighted) {
    PB_EACH {
      rows->workings->outcome_weight[i] *=
          exposure->inverse[i] * (is_censored ? rows->workings->seen[i] : 1);
    }
  }
  for (int shift = 1; shift < pb_shifts(rows->recipe); shift++) {
    PB_EACH {
      const PB_REAL weight = exposure->weight[i] * PB_FACT(PB_FACT_TIME);
      const PB_REAL mean = cells[shift][i] = PB_TYPED(pb_mean)(family, cells[shift][i]);
      PB_PUT(PB_TERM_PREDICTION + shift,
             (has_target ? weight * exposure->target[i] : weight) * mean);
    }
  }
}

PB_INLINE void PB_TYPED(pb_terms_of)(const PB_ROWS *rows, PB_REAL *terms, int64_t stride,
                                     pb_family family) {
  const bool has_target = pb_has_target(rows->recipe);
  if (rows->recipe->is_censored) {
    PB_TYPED(pb_censor)(rows);
    if (!has_target) PB_EACH rows->exposure->target[i] = 1;
    PB_TYPED(pb_terms_as)(rows, terms, stride, family, true, true);
  } else if (has_target) {
    PB_TYPED(pb_terms_as)(rows, terms, stride, family, true, false);
  } else {
    PB_TYPED(pb_terms_as)(rows, terms, stride, family, false, false);
  }
}

// After pb_run_treatment. Term k goes to terms[k * stride].
PB_INLINE void PB_TYPED(pb_run_outcome)(const PB_ROWS *rows, PB_REAL *terms, int64_t stride) {
  if (rows->recipe->family == PB_BINOMIAL) {
    PB_TYPED(pb_terms_of)(rows, terms, stride, PB_BINOMIAL);
  } else if (rows->recipe->family == PB_COUNTS) {
    PB_TYPED(pb_terms_of)(rows, terms, stride, PB_COUNTS);
  } else {
    PB_TYPED(pb_terms_of)(rows, terms, stride, PB_GAUSSIAN);
  }
}

// ---- Afterwards ----

// The weights that a stage's model is fitted with.
PB_INLINE const PB_REAL *PB_TYPED(pb_fit_weights)(const PB_ROWS *rows, int stage) {
  if (stage == PB_TRIM_STAGE) return rows->workings->untrimmed;
  return stage == PB_OUTCOME_STAGE ? rows->workings->outcome_weight : rows->exposure->weight;
}

PB_INLINE void PB_TYPED(pb_bin_terms)(PB_REAL weight, PB_REAL target, PB_REAL seen, PB_REAL time,
                                      PB_REAL y, PB_REAL *terms, int64_t stride) {
  terms[PB_BIN_PATIENTS * stride] = weight * target * (PB_REAL)(time > 0);
  terms[PB_BIN_TARGET * stride] = weight * target * time;
  terms[PB_BIN_ONE * stride] = weight * seen * time;
  terms[PB_BIN_Y * stride] = weight * seen * time * y;
}

// Gives `target` and `seen` the ones that a plain recipe leaves out.
PB_INLINE void PB_TYPED(pb_fill_in)(const PB_ROWS *rows) {
  if (!pb_has_target(rows->recipe)) PB_EACH rows->exposure->target[i] = 1;
  if (!rows->recipe->is_censored) PB_EACH rows->workings->seen[i] = 1;
}

#undef PB_VECTOR
#undef PB_ROWS
