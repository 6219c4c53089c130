"""The settings of PaddleSpeech's TTS recipes, with narrower layers. Its wheel has no YAML files."""

FEATURES = {
    "fs": 24000, "n_fft": 2048, "n_shift": 300, "win_length": 1200, "window": "hann",
    "fmin": 80, "fmax": 7600, "n_mels": 80,
}  # fmt: skip
_RUN = {"batch_size": 2, "num_workers": 1, "num_snapshots": 5, "seed": 10086}
_ACOUSTIC_RUN = _RUN | {"optimizer": {"optim": "adam", "learning_rate": 0.001}, "max_epoch": 2}
_GAN_RUN = _RUN | {
    "batch_max_steps": 2100, "train_max_steps": 6, "save_interval_steps": 2,
    "eval_interval_steps": 3, "discriminator_train_start_steps": 1, "lambda_adv": 1.0,
    "generator_grad_norm": 10, "discriminator_grad_norm": 1,
    "generator_optimizer_params": {}, "discriminator_optimizer_params": {},
}  # fmt: skip


def fastspeech2(width=16, layers=1, speaker_width=None, **changes):
    """CSMSC's configuration, or with `speaker_width` AISHELL-3's. At full size: 384, 4 and 256."""
    narrow = width * 2 // 3
    model = {
        "adim": width, "aheads": 2, "elayers": layers, "eunits": 4 * width, "dlayers": layers,
        "dunits": 4 * width, "positionwise_layer_type": "conv1d",
        "positionwise_conv_kernel_size": 3, "duration_predictor_layers": 2,
        "duration_predictor_chans": narrow, "duration_predictor_kernel_size": 3,
        "postnet_layers": 5, "postnet_filts": 5, "postnet_chans": narrow,
        "use_scaled_pos_enc": True, "encoder_normalize_before": True,
        "decoder_normalize_before": True, "reduction_factor": 1, "init_type": "xavier_uniform",
        "init_enc_alpha": 1.0, "init_dec_alpha": 1.0,
        "transformer_enc_dropout_rate": 0.2, "transformer_enc_positional_dropout_rate": 0.2,
        "transformer_enc_attn_dropout_rate": 0.2, "transformer_dec_dropout_rate": 0.2,
        "transformer_dec_positional_dropout_rate": 0.2, "transformer_dec_attn_dropout_rate": 0.2,
        "pitch_predictor_layers": 5, "pitch_predictor_chans": narrow,
        "pitch_predictor_kernel_size": 5, "pitch_predictor_dropout": 0.5,
        "pitch_embed_kernel_size": 1, "pitch_embed_dropout": 0.0,
        "stop_gradient_from_pitch_predictor": True,
        "energy_predictor_layers": 2, "energy_predictor_chans": narrow,
        "energy_predictor_kernel_size": 3, "energy_predictor_dropout": 0.5,
        "energy_embed_kernel_size": 1, "energy_embed_dropout": 0.0,
        "stop_gradient_from_energy_predictor": False,
    }  # fmt: skip
    if speaker_width:
        model |= {"spk_embed_dim": speaker_width, "spk_embed_integration_type": "concat"}
    rest = {"f0min": 80, "f0max": 400, "updater": {"use_masking": True}}
    return FEATURES | _ACOUSTIC_RUN | rest | {"model": model | changes}


def speedyspeech():
    model = {
        "encoder_hidden_size": 8, "encoder_kernel_size": 3, "encoder_dilations": [1, 3],
        "duration_predictor_hidden_size": 8, "decoder_hidden_size": 8, "decoder_output_size": 80,
        "decoder_kernel_size": 3, "decoder_dilations": [1, 3],
    }  # fmt: skip
    return FEATURES | _ACOUSTIC_RUN | {"model": model}


def hifigan(channels=32, **changes):
    """CSMSC's configuration. At full size, `channels` is 512."""
    activation = {
        "nonlinear_activation": "leakyrelu", "nonlinear_activation_params": {"negative_slope": 0.1},
        "bias": True,
    }  # fmt: skip
    generator = activation | {
        "in_channels": 80, "out_channels": 1, "channels": channels, "kernel_size": 7,
        "upsample_scales": [5, 5, 4, 3], "upsample_kernel_sizes": [10, 10, 8, 6],
        "resblock_kernel_sizes": [3, 7, 11], "resblock_dilations": [[1, 3, 5]] * 3,
        "use_additional_convs": True, "use_weight_norm": True,
    }  # fmt: skip
    discriminator = {
        "scales": 2, "scale_downsample_pooling": "AvgPool1D",
        "scale_downsample_pooling_params": {"kernel_size": 4, "stride": 2, "padding": 2},
        "scale_discriminator_params": activation | {
            "in_channels": 1, "out_channels": 1, "kernel_sizes": [15, 41, 5, 3], "channels": 16,
            "max_downsample_channels": 32, "max_groups": 16, "downsample_scales": [4, 4, 1],
        },
        "follow_official_norm": True, "periods": [2, 7],
        "period_discriminator_params": activation | {
            "in_channels": 1, "out_channels": 1, "kernel_sizes": [5, 3], "channels": 4,
            "downsample_scales": [3, 3, 1], "max_downsample_channels": 16,
            "use_weight_norm": True, "use_spectral_norm": False,
        },
    }  # fmt: skip
    schedule = {"learning_rate": 2e-4, "gamma": 0.5, "milestones": [2, 4]}
    summed = {"average_by_discriminators": False}
    rest = {
        "generator_params": generator | changes, "discriminator_params": discriminator,
        "generator_adv_loss_params": summed, "discriminator_adv_loss_params": summed,
        "feat_match_loss_params": summed
        | {"average_by_layers": False, "include_final_outputs": False},
        "lambda_aux": 45.0, "lambda_feat_match": 2.0, "generator_train_start_steps": 0,
        "generator_scheduler_params": schedule, "discriminator_scheduler_params": schedule,
    }  # fmt: skip
    return FEATURES | _GAN_RUN | rest


def parallel_wavegan():
    schedule = {"learning_rate": 1e-4, "step_size": 2, "gamma": 0.5}
    rest = {
        "generator_params": {
            "layers": 2, "stacks": 1, "residual_channels": 4, "gate_channels": 8,
            "skip_channels": 4, "aux_context_window": 2, "upsample_scales": [4, 5, 3, 5],
        },
        "discriminator_params": {"layers": 3, "conv_channels": 4},
        "stft_loss_params": {"fft_sizes": [512], "hop_sizes": [50], "win_lengths": [240]},
        "generator_scheduler_params": schedule, "discriminator_scheduler_params": schedule,
    }  # fmt: skip
    return FEATURES | _GAN_RUN | rest
