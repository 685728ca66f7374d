headway_test(chat headway_chat headway_synth)
