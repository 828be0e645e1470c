// The scales on which two arms' means are compared.
#ifndef PB_EFFECT_SCALE_H
#define PB_EFFECT_SCALE_H

typedef enum pb_scale { PB_DIFFERENCE, PB_RATIO, PB_ODDS_RATIO, PB_SCALES } pb_scale;

#endif
